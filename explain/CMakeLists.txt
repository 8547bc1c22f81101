sandlock_layer(explain USES base policy rules confine plan)
