sandlock_layer(project USES base git policy rules confine workspace view)
