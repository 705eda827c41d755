"""Trustworthy answers from image-generation routing logs."""

__version__ = "0.3.0"
