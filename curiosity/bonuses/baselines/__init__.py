"""The published curiosity methods, one to a module."""
