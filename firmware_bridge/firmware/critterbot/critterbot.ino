// The Critterbot's firmware, for an Arduino Mega 2560, Uno or Nano. Describe your robot in table.h.

// Functions that CUSTOM rows call go here.

#include "board.h"

void setup() {
  board::stop();
  // Whatever those functions need is set up here.
  board::start();
}

void loop() { board::step(); }
