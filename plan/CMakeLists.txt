sandlock_layer(plan USES base policy rules protocol confine workspace view)
