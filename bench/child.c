// The supervised program. It appends a line to NOTES when it starts and when it is told to stop.
// usage: child NOTES [wait | family | log LINES | later LINES | beat]
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int notes;
static volatile sig_atomic_t signalled;

static void note(const char *what) {
  struct timespec now;
  char line[64];
  clock_gettime(CLOCK_MONOTONIC, &now);
  int size = snprintf(line, sizeof line, "%s %d %.3f\n", what, getpid(), now.tv_sec * 1e3 + now.tv_nsec / 1e6);
  if (write(notes, line, size) != size) _exit(1);
}

static void stop(int signal) {
  (void)signal;
  note("stop");
  _exit(0);
}

static void remember(int signal) {
  (void)signal;
  signalled = 1;
}

// Leaves a plain fork and a daemonised one.
static void family(void) {
  if (fork() == 0) return note("descendant");
  if (fork() != 0) return;
  setsid();
  if (fork() != 0) _exit(0);
  note("descendant");
}

// Numbered lines of 100 bytes, without end if there is no number of them.
static void print_lines(long lines) {
  note("print");
  char padding[90] = {0};
  memset(padding, 'x', 89);
  for (long number = 1; lines == 0 || number <= lines; number++) printf("#%08ld %s\n", number % 100000000, padding);
  fflush(stdout);
}

// Waits for SIGUSR1 first.
static void print_later(long lines) {
  while (!signalled) sleep(1);
  print_lines(lines);
}

// Pings once a second. After SIGUSR1 it notes one last ping and falls silent.
static void beat(void) {
  char host[64], path[512], request[1024], reply[1024];
  int port, link = -1;
  if (sscanf(getenv("HEARTWOOD_PING_URL"), "http://%63[^:]:%d%511s", host, &port, path) != 3) _exit(1);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(host)};
  int size = snprintf(request, sizeof request, "GET %s HTTP/1.1\r\nHost: %s:%d\r\n\r\n", path, host, port);
  signal(SIGPIPE, SIG_IGN);
  for (int last = 0; !last; sleep(1)) {
    if (link < 0) {
      link = socket(AF_INET, SOCK_STREAM, 0);
      connect(link, (struct sockaddr *)&address, sizeof address);
    }
    if ((last = signalled)) note("last");
    if (write(link, request, size) != size || read(link, reply, sizeof reply) <= 0) {
      close(link);
      link = -1;
    }
  }
}

int main(int count, char **words) {
  const char *mode = count > 2 ? words[2] : "wait";
  notes = open(words[1], O_WRONLY | O_APPEND | O_CREAT, 0600);
  signal(SIGTERM, stop);
  signal(SIGINT, stop);
  signal(SIGUSR1, remember);
  note("start");
  if (strcmp(mode, "family") == 0) family();
  if (strcmp(mode, "log") == 0) print_lines(atol(words[3]));
  if (strcmp(mode, "later") == 0) print_later(atol(words[3]));
  if (strcmp(mode, "beat") == 0) beat();
  for (;;) pause();
}
