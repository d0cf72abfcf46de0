"""The payments study: a rare class, of which only the cases are reported, late and on another topic."""
