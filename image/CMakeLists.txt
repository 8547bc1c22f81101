sandlock_layer(image USES base git policy rules protocol confine workspace)
