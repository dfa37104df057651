// Motors and encoders: a speed loop for each wheel, which gives up on one that does not follow.
#pragma once

struct WheelPins {
  uint8_t pwm, inA, inB, encoderA, encoderB;
};

constexpr WheelPins WHEEL_PINS[] = {
#define WHEEL(pwm, inA, inB, encoderA, encoderB, ...) {pwm, inA, inB, encoderA, encoderB},
#include "rows.h"
};
const uint8_t WHEELS = sizeof WHEEL_PINS / sizeof *WHEEL_PINS;
static_assert(WHEELS >= 2 && WHEELS <= 4, "table.h needs from two to four wheels.");

// Shares of full power. Feedback may add only so much to what a speed should need, so a bad encoder cannot race a motor.
const float MOST_FEEDBACK = 0.3, SURELY_TURNS = 0.25;
const float CREEP = 0.3;  // rad/s
const uint16_t STRAIN_MS = 400;

class Wheel {
 public:
  uint16_t position = 0;  // in counts, at the last `measure`

  void begin(const WheelPins &wired, void (*onEdge)()) {
    pins = wired;
    rest();
    pinMode(pins.inA, OUTPUT);
    pinMode(pins.inB, OUTPUT);
    pinMode(pins.encoderA, INPUT_PULLUP);
    pinMode(pins.encoderB, INPUT_PULLUP);
    portA = portInputRegister(digitalPinToPort(pins.encoderA));
    portB = portInputRegister(digitalPinToPort(pins.encoderB));
    maskA = digitalPinToBitMask(pins.encoderA);
    maskB = digitalPinToBitMask(pins.encoderB);
    wasHigh = *portA & maskA;
    attachInterrupt(digitalPinToInterrupt(pins.encoderA), onEdge, CHANGE);
  }

  // It counts up while A leads B. A spike that is over by now counts for nothing.
  void edge() {
    const bool a = *portA & maskA, b = *portB & maskB;
    if (a != wasHigh) count += a != b ? 1 : -1;
    wasHigh = a;
  }

  void measure(uint16_t ms) {
    noInterrupts();
    const uint16_t now = count;
    interrupts();
    speed += 0.5 * (int16_t(now - position) * (1000 * TWO_PI / COUNTS_PER_TURN) / ms - speed);
    position = now;
  }

  // False once it has been pushed for a while and has not turned that way.
  bool follow(float target, uint16_t ms) {
    const float error = target - speed;
    integral = limit(integral + (SPEED_KI / 1000.0) * ms * error, MOST_FEEDBACK);
    const float duty = limit(target * (1.0 / FREE_SPEED) + limit(SPEED_KP * error + integral, MOST_FEEDBACK), 1);
    if ((duty < 0 ? -speed : speed) > CREEP) strain -= min(strain, ms);
    else if (fabs(duty) >= SURELY_TURNS) strain += ms;
    power(duty * 255);
    return strain < STRAIN_MS;
  }

  void rest() {
    integral = 0;
    power(0);
  }

  void forgive() { strain = 0; }

 private:
  WheelPins pins;
  volatile uint8_t *portA, *portB;
  uint8_t maskA, maskB;
  bool wasHigh;
  volatile uint16_t count = 0;
  float speed = 0, integral = 0;
  uint16_t strain = 0;

  static float limit(float value, float most) { return constrain(value, -most, most); }

  void power(int16_t level) {
    analogWrite(pins.pwm, abs(level));
    digitalWrite(pins.inA, level > 0);
    digitalWrite(pins.inB, level < 0);
  }
};

Wheel wheels[WHEELS];

template <uint8_t i>
void onEdge() {
  wheels[i % WHEELS].edge();
}

void beginWheels() {
  void (*const handlers[])() = {onEdge<0>, onEdge<1>, onEdge<2>, onEdge<3>};
  for (uint8_t i = 0; i < WHEELS; i++) wheels[i].begin(WHEEL_PINS[i], handlers[i]);
}
