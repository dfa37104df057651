// What the board does: a reading every 10 ms, answers for the host, and motors that run only on a fresh command.
#pragma once

#include <avr/eeprom.h>
#include <avr/wdt.h>

#include "checks.h"
#include "description.h"
#include "frames.h"
#include "sensors.h"
#include "wheels.h"

namespace board {

const uint8_t VERSION = 1;
const uint32_t BAUD = 500000;
const uint8_t TICK_MS = 10, PIECE_BYTES = 48;
const uint16_t TICK_US = TICK_MS * 1000, PIECE_US = 3000;
const uint16_t TIMEOUT_MS = 200;  // from the frame that a command echoes
const uint16_t REST_MS = 500;     // without a command to move, after which a failed wheel is forgotten

struct {
  bool heeding;
  uint8_t failed, stale, corrupt;
  uint16_t values[CHANNELS];
} reading;

Receiver receiver;
uint8_t boot;
uint16_t seq;
uint32_t clock, tickedAt, echo, drivenAt, descriptionCrc;
int16_t targets[WHEELS];  // in hundredths of a rad/s
uint16_t asked[MOST_ASKED];
uint8_t askedCount;

void send(Kind kind, const void *payload, uint8_t size) { sendFrame({kind, boot, ++seq, clock}, payload, size); }

bool fresh(uint32_t echoed) { return clock - echoed < TIMEOUT_MS; }

// Returns how many bytes the piece has: none, past the end.
uint8_t readPiece(uint16_t number, uint8_t *piece) {
  const uint32_t start = uint32_t(number) * PIECE_BYTES;
  if (start >= DESCRIPTION_BYTES) return 0;
  const uint8_t size = min(DESCRIPTION_BYTES - start, PIECE_BYTES);
  memcpy_P(piece, DESCRIPTION + start, size);
  return size;
}

void sendPiece(uint16_t number) {
  struct {
    uint16_t number;
    uint8_t text[PIECE_BYTES];
  } piece = {number, {}};
  if (const uint8_t size = readPiece(number, piece.text)) send(PIECE, &piece, sizeof number + size);
}

void obey(const Header &header, const uint16_t *words, uint8_t count) {
  if (header.kind == GREET) {
    const struct __attribute__((packed)) {
      uint8_t version;
      uint16_t seq, size;
      uint32_t crc;
    } hello = {VERSION, header.seq, DESCRIPTION_BYTES, descriptionCrc};
    send(HELLO, &hello, sizeof hello);
  } else if (header.kind == ASK) {
    memcpy(asked, words, count * sizeof *words);
    askedCount = count;
  } else if (header.kind != DRIVE || count != WHEELS) {
    reading.corrupt++;
  } else if (header.boot == boot && fresh(header.clock)) {
    memcpy(targets, words, sizeof targets);
    echo = header.clock;
    reading.heeding = true;
  } else {
    reading.stale++;
  }
}

// Only what has come so far, so that a flood cannot hold up the tick.
void listen() {
  for (uint8_t waiting = Serial.available(); waiting--;) {
    const Receiver::Result result = receiver.take(Serial.read());
    if (result == Receiver::FRAME) obey(receiver.header, receiver.words, receiver.count);
    if (result == Receiver::CORRUPT) reading.corrupt++;
  }
}

void drive(uint16_t ms) {
  reading.heeding &= fresh(echo);
  bool moving = false;
  for (const int16_t target : targets) moving |= reading.heeding && target;
  if (moving) drivenAt = clock;
  if (clock - drivenAt >= REST_MS) {
    reading.failed = 0;
    for (Wheel &wheel : wheels) wheel.forgive();
  }
  for (uint8_t i = 0; i < WHEELS && moving && !reading.failed; i++) {
    if (!wheels[i].follow(targets[i] * 0.01, ms)) reading.failed = i + 1;
  }
  if (!moving || reading.failed) {
    for (Wheel &wheel : wheels) wheel.rest();
  }
}

void tick() {
  uint16_t ms = 0;
  for (; micros() - tickedAt >= TICK_US; tickedAt += TICK_US) ms += TICK_MS;
  clock += ms;
  for (Wheel &wheel : wheels) wheel.measure(ms);
  drive(ms);
  wdt_reset();  // only here, where the timeout has just been checked
  takeReadings(reading.values);
  send(READING, &reading, sizeof reading);
}

// The motors first. The watchdog may still be running from before a reset.
void stop() {
  beginWheels();
  MCUSR = 0;
  wdt_disable();
}

void start() {
  uint8_t *const starts = reinterpret_cast<uint8_t *>(E2END);  // kept in EEPROM, so that no command outlives a reset
  boot = eeprom_read_byte(starts) + 1;
  eeprom_write_byte(starts, boot);
  uint8_t piece[PIECE_BYTES];
  for (uint16_t number = 0; const uint8_t size = readPiece(number, piece); number++) {
    descriptionCrc = crc32(descriptionCrc, piece, size);
  }
  beginSensors();
  Serial.begin(BAUD);
  wdt_enable(WDTO_60MS);
  tickedAt = micros();
}

void step() {
  listen();
  sampleSensors();
  const uint32_t since = micros() - tickedAt;
  if (since >= TICK_US) tick();
  else if (askedCount && since < TICK_US - PIECE_US) sendPiece(asked[--askedCount]);
}

}  // namespace board
