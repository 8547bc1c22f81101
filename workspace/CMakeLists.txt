sandlock_layer(workspace USES base policy protocol)
