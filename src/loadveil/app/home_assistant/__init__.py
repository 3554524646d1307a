"""The Home Assistant app: the same page behind ingress, and the live controller."""
