sandlock_layer(rules USES base policy)
