// Mistakes in the table's pins, found when the sketch is compiled.
#pragma once

#define ANALOG(pin, ...) static_assert(pin >= A0, "table.h: " #pin " is not an analog pin. Write it as in A0.");
#define WHEEL(pwm, inA, inB, encoderA, ...)                                            \
  static_assert(digitalPinHasPWM(pwm), "table.h: pin " #pwm " has no PWM.");           \
  static_assert(digitalPinToInterrupt(encoderA) != NOT_AN_INTERRUPT,                   \
                "table.h: encoder A needs a pin with an interrupt, not " #encoderA ".");
#include "rows.h"

constexpr uint8_t PINS[] = {
    0, 1,  // the serial line
#define ANALOG(pin, ...) pin,
#define SWITCH(pin, ...) pin,
#define WHEEL(pwm, inA, inB, encoderA, encoderB, ...) pwm, inA, inB, encoderA, encoderB,
#include "rows.h"
};

constexpr uint8_t usesOf(uint8_t pin, uint8_t from = 0) {
  return from == sizeof PINS ? 0 : (PINS[from] == pin) + usesOf(pin, from + 1);
}

#define ONCE(pin) static_assert(usesOf(pin) == 1, "table.h: pin " #pin " is used twice. 0 and 1 are the serial line.");
#define EXISTS(pin) static_assert(pin < NUM_DIGITAL_PINS, "table.h: this board has no digital pin " #pin ".");
#define DIGITAL(pin) ONCE(pin) EXISTS(pin)
#define ANALOG(pin, ...) ONCE(pin)
#define SWITCH(pin, ...) DIGITAL(pin)
#define WHEEL(pwm, inA, inB, encoderA, encoderB, ...) \
  DIGITAL(pwm) DIGITAL(inA) DIGITAL(inB) DIGITAL(encoderA) DIGITAL(encoderB)
#include "rows.h"
