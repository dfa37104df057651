// The table's keys as TOML, in flash, for the host to fetch.
#pragma once

#define QUOTED(...) #__VA_ARGS__

const char DESCRIPTION[] PROGMEM =
#define BODY(...) "body={" QUOTED(__VA_ARGS__) "}\n"
#include "rows.h"
    "channels=[\n"
#define ANALOG(pin, ...) "{form='level', " QUOTED(__VA_ARGS__) "},\n"
#define CUSTOM(expression, ...) "{form='level', " QUOTED(__VA_ARGS__) "},\n"
#define SWITCH(pin, level, ...) "{form='switch', " QUOTED(__VA_ARGS__) "},\n"
#define WHEEL(pwm, inA, inB, encoderA, encoderB, ...) "{form='wheel', " QUOTED(__VA_ARGS__) "},\n"
#include "rows.h"
    "]\ntrips=[\n"
#define TRIP(...) "{" QUOTED(__VA_ARGS__) "},\n"
#include "rows.h"
    "]\n";

const uint16_t DESCRIPTION_BYTES = sizeof DESCRIPTION - 1;
