sandlock_layer(broker USES base policy rules protocol confine explain LINKS ${CARES_LIBRARY})
