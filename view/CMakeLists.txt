sandlock_layer(view USES base policy rules confine workspace)
