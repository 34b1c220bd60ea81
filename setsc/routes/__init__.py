"""The ways to label a corpus, what each costs, and the choice among them."""
