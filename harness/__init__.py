"""Measure, locate and steer instruction-induced abstention in vision-language models."""
