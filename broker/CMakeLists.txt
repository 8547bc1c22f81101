sandlock_layer(broker USES base git policy rules protocol confine explain LINKS ${CARES_LIBRARY})
