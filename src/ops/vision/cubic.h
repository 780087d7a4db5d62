#ifndef LN_OPS_VISION_CUBIC_H
#define LN_OPS_VISION_CUBIC_H

// Keys' cubic convolution kernel, at a distance that is not negative.
static inline double ln_cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

#endif
