"""From scored replies to what people read. Nothing here loads a model."""
