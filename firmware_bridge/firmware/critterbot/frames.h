// Frames on the serial line: COBS round a header, a payload and a CRC-32. See docs/critterbot-protocol.md.
#pragma once

enum Kind : uint8_t { GREET = 1, HELLO, ASK, PIECE, DRIVE, READING };

struct __attribute__((packed)) Header {
  uint8_t kind, boot;
  uint16_t seq;
  uint32_t clock;
};

const uint8_t OVERHEAD = 1 + sizeof(Header) + sizeof(uint32_t);  // with the first byte of COBS
const uint8_t MOST_ASKED = 8;

// As zlib's: start from 0, and pass the result back in to go on.
uint32_t crc32(uint32_t crc, const uint8_t *data, uint8_t size) {
  crc = ~crc;
  while (size--) {
    crc ^= *data++;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
  }
  return ~crc;
}

void sendFrame(const Header &header, const void *payload, uint8_t size) {
  uint8_t frame[254];
  const uint8_t end = OVERHEAD + size;
  memcpy(frame + 1, &header, sizeof header);
  memcpy(frame + 1 + sizeof header, payload, size);
  const uint32_t crc = crc32(0, frame + 1, sizeof header + size);
  memcpy(frame + end - sizeof crc, &crc, sizeof crc);
  frame[0] = 0;
  for (uint8_t at = end, next = end; at--;) {  // each zero becomes the distance to the next
    if (frame[at]) continue;
    frame[at] = next - at;
    next = at;
  }
  Serial.write(uint8_t(0));
  Serial.write(frame, end);
  Serial.write(uint8_t(0));
}

class Receiver {
 public:
  enum Result { NOTHING, CORRUPT, FRAME };
  Header header;
  uint16_t words[MOST_ASKED];  // every payload from the host is 16-bit words
  uint8_t count;

  Result take(uint8_t byte) {
    if (byte) {
      if (length < sizeof bytes) bytes[length] = byte;
      if (length <= sizeof bytes) length++;
      return NOTHING;
    }
    const uint8_t end = length;
    length = 0;
    return !end ? NOTHING : decode(end) ? FRAME : CORRUPT;
  }

 private:
  uint8_t bytes[OVERHEAD + sizeof words], length = 0;

  bool decode(uint8_t end) {
    if (end < OVERHEAD || end > sizeof bytes || (end - OVERHEAD) % 2) return false;
    uint16_t at = 0;
    while (at < end) {
      const uint8_t distance = bytes[at];
      bytes[at] = 0;
      at += distance;
    }
    const uint32_t crc = crc32(0, bytes + 1, end - 1 - sizeof crc);
    if (at != end || memcmp(bytes + end - sizeof crc, &crc, sizeof crc)) return false;
    memcpy(&header, bytes + 1, sizeof header);
    memcpy(words, bytes + 1 + sizeof header, end - OVERHEAD);
    count = (end - OVERHEAD) / 2;
    return true;
  }
};
