"""Runs requests on local weights. It knows no task and no model family."""
