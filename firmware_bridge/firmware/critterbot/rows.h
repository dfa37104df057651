// Reads the table once. Define a macro for each kind of row that you want, then include this. Other rows vanish.

#ifndef BODY
#define BODY(...)
#endif
#ifndef ANALOG
#define ANALOG(...)
#endif
#ifndef SWITCH
#define SWITCH(...)
#endif
#ifndef CUSTOM
#define CUSTOM(...)
#endif
#ifndef WHEEL
#define WHEEL(...)
#endif
#ifndef TRIP
#define TRIP(...)
#endif

#include "table.h"

#undef BODY
#undef ANALOG
#undef SWITCH
#undef CUSTOM
#undef WHEEL
#undef TRIP
