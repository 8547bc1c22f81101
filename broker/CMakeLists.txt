sandlock_layer(broker USES base git policy rules protocol confine view explain LINKS ${CARES_LIBRARY})
