"""What is wrong with a model, and what happens inside it."""
