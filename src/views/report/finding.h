// One problem that a report names, with its evidence and what to do.
#pragma once

struct finding {
    const char *kind;
    char *title, *evidence;
    const char *advice;
    double share;         // How much of the total it concerns.
    const char *share_of; // "cost", or "load latency".
};
