// The robot: every pin, sensor and wheel. This is the only file to edit. docs/critterbot.md explains each key.
//
//   BODY(keys)
//   ANALOG(pin, keys)                    value = gain * (reading - zero), where the reading is 0 to 1023
//   SWITCH(pin, level when on, keys)     the pin is pulled up
//   CUSTOM(expression, keys)             as ANALOG, for any 16-bit integer that takes under 2 ms to get
//   WHEEL(pwm, in A, in B, encoder A, encoder B, keys)
//   TRIP(keys)                           a stop that latches
//
// The keys go to the host as they are written, as TOML: so plain numbers (0.5, not .5 or 1/2), and text in quotes.
// Lengths are in metres, and bearings in degrees anticlockwise from straight ahead.
// The sketch reads this file several times, so it has no include guard and holds no code.

#define COUNTS_PER_TURN 960  // rises and falls of encoder A in one turn of a wheel
#define FREE_SPEED 34        // rad/s of a wheel in the air, at full power
#define SPEED_KP 0.02        // share of full power for each rad/s of error
#define SPEED_KI 0.3         // the same for each radian

// Parts.
#define MOTOR kind="wheel", unit="rad/s", low=-20, high=20, offset=0.10, scale=0.035, counts=COUNTS_PER_TURN
#define INFRARED kind="range", unit="count", low=0, high=255, offset=0.07, gain=0.45, noise=1.5, \
  curve=[[254,0.08], [214,0.1], [154,0.15], [120,0.2], [98,0.25], [83,0.3], [64,0.4], [52,0.5], [43,0.6], [33,0.8]]
#define LIGHT kind="light", unit="count", low=0, high=1023, offset=0.13
#define BUMPER kind="bump", unit="on", low=0, high=1, offset=0.13
#define CLIFF kind="cliff", unit="on", low=0, high=1, offset=0.12
#define CURRENT kind="current", unit="A", low=0, high=3, gain=0.0349                // 0.14 V for each ampere
#define BATTERY kind="battery", unit="V", low=9, high=13, gain=0.0197, empty=10.2  // through 10 k over 3.3 k
#define STALLED reason="motor stalled", high=2.4, seconds=1
#define LIFTED reason="picked up, or stuck at an edge", high=0.5, seconds=1

BODY(radius=0.13, speed=0.4, turn=2.5)

#if defined(__AVR_ATmega2560__)  // a Mega 2560, on three omni wheels

ANALOG(A0, name="ir_0", bearing=0, INFRARED)
ANALOG(A1, name="ir_1", bearing=24, INFRARED)
ANALOG(A2, name="ir_2", bearing=48, INFRARED)
ANALOG(A3, name="ir_3", bearing=74, INFRARED)
ANALOG(A4, name="ir_4", bearing=110, INFRARED)
ANALOG(A5, name="ir_5", bearing=180, INFRARED)
ANALOG(A6, name="ir_6", bearing=-110, INFRARED)
ANALOG(A7, name="ir_7", bearing=-74, INFRARED)
ANALOG(A8, name="ir_8", bearing=-48, INFRARED)
ANALOG(A9, name="ir_9", bearing=-24, INFRARED)
ANALOG(A10, name="light_1", bearing=90, LIGHT)
ANALOG(A11, name="light_3", bearing=-90, LIGHT)
SWITCH(30, LOW, name="bump_0", bearing=0, BUMPER)
SWITCH(31, LOW, name="bump_1", bearing=60, BUMPER)
SWITCH(32, LOW, name="bump_2", bearing=120, BUMPER)
SWITCH(33, LOW, name="bump_3", bearing=180, BUMPER)
SWITCH(34, LOW, name="bump_4", bearing=-120, BUMPER)
SWITCH(35, LOW, name="bump_5", bearing=-60, BUMPER)
SWITCH(36, HIGH, name="cliff_0", bearing=35, CLIFF)
SWITCH(37, HIGH, name="cliff_1", bearing=-35, CLIFF)
WHEEL(6, 22, 23, 2, 42, name="motor_speed_0", bearing=60, MOTOR)
WHEEL(7, 24, 25, 3, 43, name="motor_speed_1", bearing=180, MOTOR)
WHEEL(8, 26, 27, 18, 44, name="motor_speed_2", bearing=-60, MOTOR)
ANALOG(A12, name="motor_current_0", CURRENT)
ANALOG(A13, name="motor_current_1", CURRENT)
ANALOG(A14, name="motor_current_2", CURRENT)
ANALOG(A15, name="battery", BATTERY)
TRIP(channel="motor_current_0", STALLED)
TRIP(channel="motor_current_1", STALLED)
TRIP(channel="motor_current_2", STALLED)
TRIP(channel="cliff_0", LIFTED)
TRIP(channel="cliff_1", LIFTED)

#else  // an Uno or a Nano, on two ordinary wheels, with its distance sensors placed for a wall on the right

ANALOG(A0, name="ir_0", bearing=0, INFRARED)
ANALOG(A1, name="ir_2", bearing=48, INFRARED)
ANALOG(A2, name="ir_6", bearing=-110, INFRARED)
ANALOG(A3, name="ir_7", bearing=-74, INFRARED)
ANALOG(A4, name="ir_8", bearing=-48, INFRARED)
SWITCH(11, LOW, name="bump_0", bearing=0, BUMPER)
SWITCH(12, HIGH, name="cliff_0", bearing=0, CLIFF)
WHEEL(9, 6, 7, 2, 4, name="motor_speed_0", bearing=90, MOTOR)
WHEEL(10, 8, 13, 3, 5, name="motor_speed_1", bearing=-90, MOTOR)
ANALOG(A5, name="battery", BATTERY)
TRIP(channel="cliff_0", LIFTED)

#endif
