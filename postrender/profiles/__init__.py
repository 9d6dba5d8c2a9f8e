"""What is known about an operator and cannot be seen in a render."""
