"""Scores say how well the predictions did."""
