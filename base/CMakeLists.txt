sandlock_layer(base LINKS Threads::Threads)
