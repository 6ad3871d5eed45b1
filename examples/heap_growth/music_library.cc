#include "examples/heap_growth/music_library.h"

#include <cstdio>
#include <random>
#include <string>

void print_music_library(size_t tracks) {
  std::minstd_rand random;  // Its sequence is fixed by the standard.
  const auto words = [&](size_t most) {
    static constexpr const char* kWords[] = {"Blue",  "Pasture", "Night", "Rock &amp; Roll",
                                             "Étude", "Bell",    "Home",  "Thunder"};
    std::string text = kWords[random() % 8];
    for (size_t more = random() % most; more > 0; --more) (text += ' ') += kWords[random() % 8];
    return text;
  };
  const auto number = [&](size_t limit) { return std::to_string(1 + random() % limit); };
  const auto entry = [](const char* key, const char* tag, const std::string& text) {
    std::printf("\t\t\t<key>%s</key><%s>%s</%s>\n", key, tag, text.c_str(), tag);
  };

  std::printf("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n");
  std::printf("\t<key>Tracks</key>\n\t<array>\n");
  for (size_t track = 1; track <= tracks; ++track) {
    std::printf("\t\t<dict>\n");
    entry("Track ID", "integer", std::to_string(track));
    for (const char* key : {"Name", "Artist", "Album", "Genre"}) entry(key, "string", words(4));
    entry("Size", "integer", number(20'000'000));
    entry("Total Time", "integer", number(600'000));
    for (const char* key : {"Track Number", "Bit Rate", "Play Count"}) {
      entry(key, "integer", number(320));
    }
    entry("Volume Adjustment", "real", "0." + number(999));
    entry("Date Added", "date", "2008-02-1" + number(9) + "T12:00:00Z");
    std::printf("\t\t\t<key>Compilation</key><%s/>\n", random() % 4 == 0 ? "true" : "false");
    entry("Location", "string", "file:///Music/" + words(8) + ".mp3");
    std::printf("\t\t</dict>\n");
  }
  std::printf("\t</array>\n</dict>\n</plist>\n");
}
