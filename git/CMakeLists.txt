sandlock_layer(git USES base)
