"""Write a meter in the layout that a recipient accepts."""
