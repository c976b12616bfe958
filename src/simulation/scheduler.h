#pragma once

#include <deque>
#include <functional>
#include <semaphore>
#include <thread>

#include "testing/support.h"

namespace meltrun::simulation {

// Runs actors one at a time, in an order that only the dice decide. Each actor has its own thread, so it can be
// suspended in the middle of any call.
class Scheduler {
 public:
  // `switch_percent` is the chance that a Yield lets the dice choose the next actor.
  Scheduler(test::Dice& dice, int64_t switch_percent) : dice_(dice), switch_percent_(switch_percent) {}

  // Runs each body as an actor, and returns when all have ended. The bodies must not throw.
  void Run(const std::vector<std::function<void()>>& bodies) {
    std::vector<std::jthread> threads;
    for (const auto& body : bodies) {
      threads.emplace_back([this, &body, &self = actors_.emplace_back()] {
        self.turn.acquire();
        body();
        self.wake_step = kEnded;
        PassOn();
      });
    }
    PassOn();
    threads.clear();
    actors_.clear();
  }

  // Counts one step, and may let another actor run. Outside Run, neither this nor Rest suspends the caller.
  void Yield() {
    ++step_;
    if (dice_.Below(100) < switch_percent_) Rest(0);
  }
  // Suspends the calling actor while the others take `steps` steps. If they all rest too, the steps are skipped.
  void Rest(int64_t steps) {
    Actor* self = running_;
    if (self == nullptr) return;
    self->wake_step = step_ + steps;
    PassOn();
    self->turn.acquire();
  }

 private:
  static constexpr int64_t kEnded = INT64_MAX;

  struct Actor {
    std::binary_semaphore turn{0};
    int64_t wake_step = 0;
  };

  // Gives the turn to a random actor among those that are awake.
  void PassOn() {
    running_ = nullptr;
    const int64_t first_step = std::ranges::min_element(actors_, {}, &Actor::wake_step)->wake_step;
    if (first_step == kEnded) return;
    step_ = std::max(step_, first_step);
    std::vector<Actor*> awake;
    for (Actor& actor : actors_) {
      if (actor.wake_step <= step_) awake.push_back(&actor);
    }
    running_ = awake[dice_.Below(std::ssize(awake))];
    running_->turn.release();
  }

  test::Dice& dice_;
  const int64_t switch_percent_;
  std::deque<Actor> actors_;
  Actor* running_ = nullptr;
  int64_t step_ = 0;
};

}  // namespace meltrun::simulation
