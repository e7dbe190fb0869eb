"""`harness export`: a policy as a LoRA, in which a few neurons decide, and say the refusal."""
