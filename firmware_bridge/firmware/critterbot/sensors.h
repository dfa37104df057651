// Sensors are read all the time between ticks: levels are averaged, and a switch's changes are counted.
#pragma once

#include "wheels.h"

struct Analog {
  uint8_t pin, samples;
  uint16_t sum, mean;

  void sample() {
    if (samples == 64) return;  // as many as the sum holds
    sum += analogRead(pin);
    samples++;
  }

  uint16_t take() {
    if (samples) mean = (sum + samples / 2) / samples;
    sum = samples = 0;
    return mean;
  }
};

struct Switch {
  uint8_t pin, levelWhenOn;
  uint16_t changes;  // odd while it is on

  void sample() { changes += (digitalRead(pin) == levelWhenOn) != (changes & 1); }
};

// Each list ends with a spare, since it may have nothing else.
Analog analogs[] = {
#define ANALOG(pin, ...) {pin, 0, 0, 0},
#include "rows.h"
    {}};
Switch switches[] = {
#define SWITCH(pin, level, ...) {pin, level, 0},
#include "rows.h"
    {}};
const uint8_t ANALOGS = sizeof analogs / sizeof *analogs - 1, SWITCHES = sizeof switches / sizeof *switches - 1;
const uint16_t CHANNELS = ANALOGS + SWITCHES + WHEELS
#define CUSTOM(...) +1
#include "rows.h"
    ;
static_assert(CHANNELS <= 100, "table.h has over 100 channels.");

void beginSensors() {
  for (uint8_t i = 0; i < SWITCHES; i++) pinMode(switches[i].pin, INPUT_PULLUP);
}

// Every switch, and the next analog pin.
void sampleSensors() {
  static uint8_t turn = 0;
  for (uint8_t i = 0; i < SWITCHES; i++) switches[i].sample();
  if (turn < ANALOGS) analogs[turn].sample();
  if (++turn >= ANALOGS) turn = 0;
}

// A value for each channel, in the table's order.
void takeReadings(uint16_t *nextValue) {
  uint8_t nextAnalog = 0, nextSwitch = 0, nextWheel = 0;
#define ANALOG(...) *nextValue++ = analogs[nextAnalog++].take();
#define SWITCH(...) *nextValue++ = switches[nextSwitch++].changes;
#define CUSTOM(expression, ...) *nextValue++ = int16_t(expression);
#define WHEEL(...) *nextValue++ = wheels[nextWheel++].position;
#include "rows.h"
}
