"""How tensors are written as text. It loads when the first one is printed."""
