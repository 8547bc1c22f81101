sandlock_layer(base USES Threads::Threads)
