"""From what a user asks to a full plan: the options, their defaults, and what cannot be trained."""
