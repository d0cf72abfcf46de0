"""Each algorithm has a file. To add one, subclass `base.Learner` and name it in `settings.LEARNERS`."""
