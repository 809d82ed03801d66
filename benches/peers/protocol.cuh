// A peer's half of the exchange that `src/bin/gpu-table/peer.rs` describes.
#pragma once

#include "device.cuh"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

template <class T> void send(const T *elements, size_t len) {
    u64 bytes = len * sizeof(T);
    bool is_sent = fwrite(&bytes, sizeof bytes, 1, stdout) == 1;
    if (!is_sent || (len && fwrite(elements, sizeof(T), len, stdout) != len) || fflush(stdout))
        fail("cannot write");
}

// The end of the input is the request to stop.
template <class T> std::vector<T> receive() {
    u64 bytes;
    if (fread(&bytes, sizeof bytes, 1, stdin) != 1) exit(0);
    std::vector<T> elements(bytes / sizeof(T));
    if (fread(elements.data(), sizeof(T), elements.size(), stdin) * sizeof(T) != bytes)
        fail("a message is cut short");
    return elements;
}

struct Request {
    std::string job;
    std::string type;
    size_t size;
};

// Reads the arguments, takes the card, and says whether that worked.
inline Request greet(int count, char **arguments) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    if (count != 5) fail("the arguments are CARD JOB TYPE SIZE, and gpu-table passes them");
    std::string obstacle = choose_card(arguments[1]);
    send(obstacle.data(), obstacle.size());
    if (!obstacle.empty()) exit(0);
    return {arguments[2], arguments[3], std::stoull(arguments[4])};
}

// Sends what `work` leaves in `out`, and then times it as often as it is asked to.
template <class T, class Work>
[[noreturn]] void serve(const Buffer<T> &out, Work work, bool by_wall = false) {
    work();
    send(out.read().data(), out.len);
    for (;;) {
        u64 runs = receive<u64>().at(0);
        double seconds = by_wall ? wall_seconds(runs, work) : device_seconds(runs, work);
        send(&seconds, 1);
    }
}
