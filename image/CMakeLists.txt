sandlock_layer(image USES base git policy protocol workspace)
