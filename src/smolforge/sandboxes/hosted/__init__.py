"""Sandboxes on a service's machines, with the copy kept in step from here."""
