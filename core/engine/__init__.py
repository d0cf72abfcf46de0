"""An engine is one learner with its detector and scores, over numbered columns and classes."""
