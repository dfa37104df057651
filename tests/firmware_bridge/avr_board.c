// An Arduino under simavr, with motors, encoders and a serial line on a pty.
//
//   avr_board MCU ELF WHEEL...
//
// A wheel is "TCCRnA COM-bit OCR pwm inA inB encoderA encoderB": two registers' addresses, and five pins as in "H3".
// It prints the pty's path and runs in real time. Each order on standard input gets a line of JSON in answer:
//
//   free | step MS | reset | adc CHANNEL MILLIVOLTS | pin B3 LEVEL | encoder WHEEL FACTOR | strength WHEEL FACTOR
//
// After `step`, time stands still until the next `step` or `free`.

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pty.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { HERTZ = 16000000, SLICES_A_MS = 20, STEPS_A_TURN = 1920, PWM = 0, IN_A, IN_B, ENCODER_A, ENCODER_B };
static const double FREE_SPEED = 34, LAG = 0.05, FRICTION = 0.06;  // rad/s, s, and a share of full power

static struct Wheel {
  unsigned control, bit, compare;
  char pins[5][3];
  double duty, speed, angle, sensed, encoder, strength;
  long steps;
} wheels[4];
static int wheel_count, pty, stalled;
static avr_t *avr;
static long slices, powered_until;
static uint8_t held[26], levels[26], input[4096], output[4096];
static int taken, received, sent, millivolts[16];

static void set_pin(const char *pin, int level) {
  const int port = pin[0] - 'A', bit = pin[1] - '0';
  held[port] |= 1 << bit;
  levels[port] = (levels[port] & ~(1 << bit)) | level << bit;
  avr_ioport_external_t pull = {.name = pin[0], .mask = held[port], .value = levels[port]};  // beats the pull-up
  avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(pin[0]), &pull);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(pin[0]), bit), level);
}

static int is_high(const char *pin, int by_timer) {
  avr_ioport_state_t state;
  avr_ioctl(avr, AVR_IOCTL_IOPORT_GETSTATE(pin[0]), &state);
  return (state.ddr & (by_timer ? 0xff : state.port)) >> (pin[1] - '0') & 1;
}

static void read_driver(struct Wheel *w) {
  const int by_timer = avr->data[w->control] >> w->bit & 1;
  const double share = is_high(w->pins[PWM], by_timer) * (by_timer ? avr->data[w->compare] / 255.0 : 1);
  w->duty = share * (is_high(w->pins[IN_A], 0) - is_high(w->pins[IN_B], 0));
  if (share) powered_until = slices;
}

static void turn(struct Wheel *w, double seconds) {
  const double push = copysign(fmax(0, fabs(w->duty) - FRICTION), w->duty) * w->strength;
  w->speed += (push * FREE_SPEED - w->speed) * seconds / LAG;
  w->angle += w->speed * seconds;
  w->sensed += w->speed * seconds * w->encoder;
  const long due = lround(w->sensed / (2 * M_PI) * STEPS_A_TURN);
  if (due == w->steps) return;
  w->steps += due > w->steps ? 1 : -1;
  set_pin(w->pins[ENCODER_A], ~(w->steps + 1) >> 1 & 1);
  set_pin(w->pins[ENCODER_B], ~w->steps >> 1 & 1);
}

// simavr 1.6 holds only eight voltages, so each conversion is handed its own.
static void on_conversion(avr_irq_t *irq, uint32_t value, void *unit) {
  avr_adc_t *adc = unit;
  const int low = avr->data[adc->r_admux] & 7, high = avr->data[adc->r_adcsrb] & 8;
  adc->muxmode[4 * high + low] = (avr_adc_mux_t)AVR_ADC_SINGLE(low);
  adc->adc_values[low] = millivolts[high + low];
}

static avr_irq_t *uart(int line) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), line); }
static void on_output(avr_irq_t *irq, uint32_t byte, void *unused) { output[sent++] = byte; }
static void on_flow(avr_irq_t *irq, uint32_t value, void *stop) { stalled = stop != NULL; }

static void run_a_millisecond(void) {
  for (int i = 0; i < 8; i++) avr_extint_set_strict_lvl_trig(avr, i, 0);  // or it polls a low pin at every cycle
  if (taken >= received) taken = 0, received = read(pty, input, sizeof input);
  for (int i = 0; i < wheel_count; i++) read_driver(&wheels[i]);
  for (int slice = 0; slice < SLICES_A_MS; slice++, slices++) {
    while (!stalled && taken < received) avr_raise_irq(uart(UART_IRQ_INPUT), input[taken++]);
    for (int i = 0; i < wheel_count; i++) turn(&wheels[i], 1e-3 / SLICES_A_MS);
    while (avr->cycle < (slices + 1) * (HERTZ / 1000 / SLICES_A_MS)) {
      const int state = avr_run(avr);
      if (state == cpu_Done || state == cpu_Crashed) exit(1);
    }
  }
  if (sent && write(pty, output, sent)) sent = 0;  // what nobody reads is lost
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void answer(FILE *to) {
  fprintf(to, "{\"ms\": %ld, \"powered_until\": %ld, \"wheels\": [", slices / SLICES_A_MS, powered_until / SLICES_A_MS);
  for (int i = 0; i < wheel_count; i++) {
    const struct Wheel *w = &wheels[i];
    fprintf(to, "%s{\"duty\": %f, \"speed\": %f, \"angle\": %f}", i ? ", " : "", w->duty, w->speed, w->angle);
  }
  fprintf(to, "]}\n");
}

int main(int count, char **arguments) {
  FILE *answers = fdopen(dup(1), "w");
  setlinebuf(answers);
  dup2(2, 1);  // simavr prints too
  static elf_firmware_t firmware;
  if (!(avr = avr_make_mcu_by_name(arguments[1])) || elf_read_firmware(arguments[2], &firmware)) return 1;
  avr_init(avr);
  firmware.frequency = HERTZ;
  firmware.vcc = firmware.avcc = firmware.aref = 5000;
  avr_load_firmware(avr, &firmware);
  uint32_t flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
  avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_output, NULL);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XON), on_flow, NULL);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XOFF), on_flow, avr);
  for (avr_io_t *io = avr->io_port; io; io = io->next)
    if (!strcmp(io->kind, "adc")) avr_irq_register_notify(io->irq + ADC_IRQ_OUT_TRIGGER, on_conversion, io);
  for (; wheel_count < count - 3; wheel_count++) {
    struct Wheel *w = &wheels[wheel_count];
    sscanf(arguments[3 + wheel_count], "%x %u %x %2s %2s %2s %2s %2s", &w->control, &w->bit, &w->compare, w->pins[PWM],
           w->pins[IN_A], w->pins[IN_B], w->pins[ENCODER_A], w->pins[ENCODER_B]);
    w->encoder = w->strength = 1;
    set_pin(w->pins[ENCODER_A], 1);
    set_pin(w->pins[ENCODER_B], 1);
  }

  struct termios raw = {0};
  cfmakeraw(&raw);
  int slave;
  if (openpty(&pty, &slave, NULL, &raw, NULL)) return 1;
  fcntl(pty, F_SETFL, O_NONBLOCK);
  fprintf(answers, "%s\n", ttyname(slave));

  for (double due = now(), running = 1;;) {
    struct pollfd orders = {0, POLLIN};
    if (!poll(&orders, 1, running ? fmax(0, due - now()) : -1)) {
      run_a_millisecond();
      due = fmax(due + 1, now() - 20);
      continue;
    }
    char line[100], pin[3];
    int n;
    double x;
    if (!fgets(line, sizeof line, stdin)) return 0;
    if (!strcmp(line, "free\n")) running = 1;
    else if (!strcmp(line, "reset\n")) avr_reset(avr);
    else if (sscanf(line, "step %d", &n) == 1) for (running = 0; n--;) run_a_millisecond();
    else if (sscanf(line, "adc %d %lf", &n, &x) == 2) millivolts[n] = x;
    else if (sscanf(line, "pin %2s %d", pin, &n) == 2) set_pin(pin, n);
    else if (sscanf(line, "encoder %d %lf", &n, &x) == 2) wheels[n].encoder = x;
    else if (sscanf(line, "strength %d %lf", &n, &x) == 2) wheels[n].strength = x;
    else return 1;
    answer(answers);
  }
}
