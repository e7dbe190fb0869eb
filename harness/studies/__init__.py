"""The stages of `harness study`: the layers' readings, the direction and the layer to steer."""
