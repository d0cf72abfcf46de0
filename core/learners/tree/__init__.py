"""Every learner is made of these Hoeffding trees (Domingos and Hulten, 2000)."""
