sandlock_layer(policy USES sandlock_base)
