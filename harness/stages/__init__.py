"""What a run asks of a model, stage by stage, and the files that it makes of the replies."""
