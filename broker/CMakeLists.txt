sandlock_layer(broker USES base git policy rules protocol confine workspace view explain
  LINKS ${CARES_LIBRARY})
