"""Reads replies that other tools made, and finds the questions that they answer."""
