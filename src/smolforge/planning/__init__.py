"""What a plan is, with no store and no model: its rules, its text for an editor, and a model's list of steps."""
